/** A map of values that can be made again. It is emptied when full, so a hit has no order of use to keep up. */
export class BoundedMap<Key, Value> extends Map<Key, Value> {
  constructor(readonly maxSize: number) {
    super();
  }

  override set(key: Key, value: Value): this {
    if (this.size >= this.maxSize) this.clear();
    return super.set(key, value);
  }

  getOrMake(key: Key, make: (key: Key) => Value): Value {
    if (!this.has(key)) this.set(key, make(key));
    return this.get(key)!;
  }
}
