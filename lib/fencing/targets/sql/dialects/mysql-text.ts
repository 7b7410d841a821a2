/** The server runs what is inside a comment that starts with `!` or `M!`. */
const LEADING_COMMENTS = /^(?:\s|(?:--|#).*\r?\n|\/\*(?!M?!)[^]*?\*\/)*/;
const withoutComments = (sql: string) => sql.replace(LEADING_COMMENTS, '');

const ENDING =
  /^(commit|rollback(?!(\s+work)?\s+to\b)|begin(?!\s+not\b)|start|(create|drop)(?!(\s+or\s+replace)?\s+temporary\b)|alter|truncate|rename|lock)\b/i;

const PLAIN = /^($|\(|(select|insert|update|delete|replace|with|savepoint|rollback|release)\b)/i;

/** It also matches a semicolon in a literal, which only costs round trips. */
const SEVERAL_STATEMENTS = /;\s*\S/;

/** The keyword by which `sql` would end the transaction, if any. */
export const endingIn = (sql: string): string | undefined => ENDING.exec(withoutComments(sql))?.[0];

/** Whether `sql` can end a transaction only by failing. A procedure, for one, can do so unseen. */
export const isPlain = (sql: string): boolean =>
  PLAIN.test(withoutComments(sql)) && !SEVERAL_STATEMENTS.test(sql);
