/** The fields of a value in etcd, which anyone may have written. It has none unless it is JSON. */
export function fieldsOf(json: string): Partial<Record<string, unknown>> {
  try {
    return Object(JSON.parse(json)) as Record<string, unknown>;
  } catch {
    return {};
  }
}

export const asNumber = (value: unknown) => (typeof value === 'number' ? value : undefined);
export const asString = (value: unknown) => (typeof value === 'string' ? value : undefined);
