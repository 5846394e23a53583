// Amounts are exact, since a customer may be billed for them. The server counts money in millionths.

const MILLION = 1e6;
const whole = new Intl.NumberFormat('en');
const digits = { minimumFractionDigits: 2, maximumFractionDigits: 6 };

/** The rules file's `currency`. */
let currency;
let money = new Intl.NumberFormat('en', digits);

export function setCurrency(code) {
  if (code === currency) return;
  currency = code;
  money = new Intl.NumberFormat('en', code ? { ...digits, style: 'currency', currency } : digits);
}

export const formatAmount = (amount, unit) =>
  unit === 'money' ? money.format(amount / MILLION) : whole.format(amount);

export const withUnit = (amount, unit) => formatAmount(amount, unit) + (unit === 'tokens' ? ' tokens' : '');

/** Such as `1,500 of 90,000 tokens`. A limit that is only assumed gets a question mark. */
export const formatShare = ({ used, limit, unit, isPlanAssumed = false }) =>
  `${formatAmount(used, unit)} of ${withUnit(limit, unit)}${isPlanAssumed ? '?' : ''}`;

/** What paid for the part above the limit. */
export const formatExtras = ({ fromGrants = 0, overage = 0, unit }) =>
  [
    fromGrants > 0 && `${formatAmount(fromGrants, unit)} from grants`,
    overage > 0 && `${formatAmount(overage, unit)} overage`,
  ]
    .filter(Boolean)
    .join(' · ');

export const unitName = (unit) => (unit === 'money' ? (currency ?? 'whole currency') : unit);

/** The least that a field may hold. */
export const stepOf = (unit) => (unit === 'money' ? '0.000001' : '1');

export const amountIn = (field, unit) => Math.round(field.valueAsNumber * (unit === 'money' ? MILLION : 1));
