import { type Charge, countId, recordId } from '../model/charge.js';

/** Stores check each count once, so charges that name the same count become one, for their summed cost. */
export function withoutRepeats(charges: readonly Charge[]): readonly Charge[] {
  return charges.length === 1 ? charges : mergeRepeats(charges);
}

function mergeRepeats(charges: readonly Charge[]): readonly Charge[] {
  if (new Set(charges.map(({ policy }) => policy.scope)).size === charges.length) return charges;
  if (new Set(charges.map(recordId)).size === charges.length) return charges;
  const merged = new Map<string, Charge>();
  for (const charge of charges) {
    for (const limit of charge.policy.limits) {
      const id = countId(charge, limit);
      const earlier = merged.get(id);
      const isStricter = !earlier || limit.allowance < earlier.policy.limits[0]!.allowance;
      const policy = isStricter ? charge.policy.with({ limits: [limit] }) : earlier.policy;
      const isReservation = earlier?.isReservation || charge.isReservation;
      const { key, isTentative } = charge;
      merged.set(id, { policy, key, cost: charge.cost + (earlier?.cost ?? 0), isReservation, isTentative });
    }
  }
  return [...merged.values()];
}
