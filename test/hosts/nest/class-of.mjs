/** A class named Sample, decorated as the compiler would. Each method is its function, and then its decorators. */
export function classOf(decorators, methods = {}) {
  class Sample {}
  for (const [name, [method, ...own]] of Object.entries(methods)) {
    Sample.prototype[name] = { [name]: (...args) => method(...args) }[name];
    Reflect.decorate(own, Sample.prototype, name, Object.getOwnPropertyDescriptor(Sample.prototype, name));
  }
  Reflect.decorate(decorators, Sample);
  return Sample;
}
