/** Words are matched too, so that a `$` or a last `e` in one does not seem to open a string. */
const tokensWith = (strings: RegExp) =>
  new RegExp(
    [
      /--[^\n\r]*|\/\*|"[^"]*"/,
      strings,
      /\$(?:[a-z_\x80-\uffff][\w\x80-\uffff]*)?\$/,
      /[\w\x80-\uffff][\w$\x80-\uffff]*|;/,
    ]
      .map(({ source }) => source)
      .join('|'),
    'gi',
  );

/** By `standard_conforming_strings`. Where it is off, a backslash escapes in every string. */
const TOKENS = {
  on: tokensWith(/e'[^'\\]*(?:(?:\\[^]|'')[^'\\]*)*'|'[^']*'/),
  off: tokensWith(/e?'[^'\\]*(?:(?:\\[^]|'')[^'\\]*)*'/),
};

const ENDING =
  /^(commit|end|abort|prepare transaction|rollback(?!( work| transaction)? to( |$)))(?= |$)/;

/** Where the comment that is open at `from` ends. Comments nest. */
function endOfComment(sql: string, from: number): number {
  const marks = /\/\*|\*\//g;
  marks.lastIndex = from;
  for (let depth = 1; depth > 0;) {
    const mark = marks.exec(sql)?.[0];
    if (!mark) return sql.length;
    depth += mark === '/*' ? 1 : -1;
  }
  return marks.lastIndex;
}

/** The words and semicolons of `sql` that are in no comment, string or quoted name. */
function* wordsOf(sql: string, pattern: RegExp): Generator<string, void> {
  const tokens = new RegExp(pattern);
  for (let token; (token = tokens.exec(sql)?.[0]);) {
    if (token === '/*') {
      tokens.lastIndex = endOfComment(sql, tokens.lastIndex);
    } else if (token.startsWith('$')) {
      const closing = sql.indexOf(token, tokens.lastIndex);
      tokens.lastIndex = closing < 0 ? sql.length : closing + token.length;
    } else if (!/^(--|e?'|")/i.test(token)) {
      yield token.toLowerCase();
    }
  }
  yield ';';
}

/**
 * The keyword of the first statement in `sql` that would end the transaction. The server runs the
 * rest of the text after a `ROLLBACK`, with no fence, so it has to be found before it is sent.
 */
export function endingIn(sql: string, conformingStrings: 'on' | 'off' = 'on'): string | undefined {
  if (!/commit|end|abort|prepare|rollback/i.test(sql)) return undefined;
  let start: string[] = [];
  let previous = '';
  let inBody = false;
  for (const word of wordsOf(sql, TOKENS[conformingStrings])) {
    inBody ||= previous === 'begin' && word === 'atomic';
    previous = word;
    if (word !== ';') {
      if (start.length < 3) start.push(word);
      continue;
    }
    const ending = ENDING.exec(start.join(' '))?.[1];
    // In a function's BEGIN ATOMIC, END closes the body.
    if (ending === 'end' && inBody) inBody = false;
    else if (ending) return ending;
    start = [];
  }
  return undefined;
}
