/** What an entry asks of its queue. */
export type Mode =
  | { readonly is: 'exclusive' }
  | { readonly is: 'shared' }
  | { readonly is: 'semaphore'; readonly permits: number };

export const EXCLUSIVE: Mode = { is: 'exclusive' };
export const SHARED: Mode = { is: 'shared' };
