import { createRequire } from 'node:module';
import { StoreError } from '../../model/outcome.js';

/** Loads an optional peer. `release` is what to install, if that is more than its name. */
export function loadDriver<Driver>(name: string, release: string = name): Driver {
  try {
    // In a CommonJS bundle, only the second is defined.
    return createRequire(import.meta.url ?? __filename)(name);
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code !== 'MODULE_NOT_FOUND') throw cause;
    const message = `This store needs the package ${name}. Install it beside sluicegate: npm install ${release}`;
    throw new StoreError(message, { code: 'STORE_DRIVER_MISSING' });
  }
}
