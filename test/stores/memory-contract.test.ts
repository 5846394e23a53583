import { memoryStore } from '../../src/index.js';
import { storeContract } from './contract.js';

storeContract('memory', ({ clock }) => memoryStore({ clock }));
