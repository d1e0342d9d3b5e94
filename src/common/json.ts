export type Payload = Record<string, unknown>;

export function isObject(value: unknown): value is Payload {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Crawlers that encode twice store the object as a JSON string. Undefined if it is not JSON. */
export function parsePayload(stored: unknown): unknown {
  let value: unknown = Buffer.isBuffer(stored) ? stored.toString() : stored;
  try {
    while (typeof value === 'string') value = JSON.parse(value);
    return value;
  } catch {
    return undefined;
  }
}

/** A field by its name, or by a path with dots. A path that meets a list is followed through each element. */
export function fieldOf(value: unknown, path: string): unknown {
  if (Array.isArray(value)) return value.map((element) => fieldOf(element, path));
  if (!isObject(value)) return undefined;
  if (Object.hasOwn(value, path)) return value[path];
  const dot = path.indexOf('.');
  return dot < 0 ? undefined : fieldOf(fieldOf(value, path.slice(0, dot)), path.slice(dot + 1));
}
