/** What a limit counts. Money is counted in millionths of the currency. */
export type Unit = 'requests' | 'tokens' | 'money';

export const MILLION = 1_000_000;

/** By currency, of which there are few. */
const signs = new Map<string, string>();

/** For people: `100`, `90000 tokens`, or money with two to six decimals, such as `12.50`. */
export function formatAmount(amount: number, unit: Unit): string {
  if (unit !== 'money') return unit === 'tokens' ? `${amount} token${amount === 1 ? '' : 's'}` : `${amount}`;
  const digits = `${Math.round(amount)}`.padStart(7, '0');
  return `${digits.slice(0, -6)}.${digits.slice(-6).replace(/0{1,4}$/, '')}`;
}

/** Marks the money in words that `formatAmount` has helped to write, as in `$12.50` or `CHF 12.50`. */
export function inCurrency(words: string, currency: string | undefined): string {
  if (currency === undefined) return words;
  if (!signs.has(currency)) {
    const sign = new Intl.NumberFormat('en', { style: 'currency', currency }).formatToParts(0)[0]!.value;
    signs.set(currency, /[a-z]$/i.test(sign) ? `${sign} ` : sign);
  }
  return words.replace(/\d[\d,]*\.\d{2,6}\b/g, (amount) => signs.get(currency) + amount);
}

/** Makes a value for each unit, when it is first needed. */
export function perUnit<Value>(make: (unit: Unit) => Value): (unit: Unit) => Value {
  const made: Partial<Record<Unit, Value>> = {};
  return (unit) => (made[unit] ??= make(unit));
}
