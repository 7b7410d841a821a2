// What precedes a field in a protobuf message: its number, and how its value is written.

/** The tag of an integer, an enum or a boolean. */
export const number = (field: number) => field << 3;

/** The tag of a string, bytes or a nested message. */
export const bytes = (field: number) => (field << 3) | 2;
