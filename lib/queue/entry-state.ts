/** Where an entry stands. `since` is when its creation or its deletion began. */
export type EntryState =
  | { readonly is: 'joining'; readonly since: number }
  | { readonly is: 'queued'; readonly token: number }
  /** `stopWaiting` answers whoever waits for the deletion, which goes on in the background. */
  | { readonly is: 'leaving'; readonly since: number; readonly stopWaiting: () => void }
  /** etcd refused to delete it. That is tried again at each timer. */
  | { readonly is: 'undeletable'; readonly since: number; readonly createdBy: number }
  | { readonly is: 'gone' };

export const GONE: EntryState = { is: 'gone' };
