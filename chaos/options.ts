/** The value of a command-line option that must be a number of this form. */
export function numberOf(option: string, text: string, form: RegExp): number {
  if (form.test(text.trim())) return Number(text);
  throw new RangeError(`--${option} cannot be ${JSON.stringify(text)}.`);
}
