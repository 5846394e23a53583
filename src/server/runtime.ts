import type { Server } from 'node:http';
import { setTimeout as pause } from 'node:timers/promises';
import { nextTurn } from '../common/timers.js';
import { warnOnce } from '../common/warnings.js';
import type { Config } from '../config/config.js';
import type { ListenAddress } from '../config/fields.js';
import { ConfiguredSources } from '../config/sources.js';
import { warningsAbout } from '../config/warnings.js';
import { Engine } from '../engine/engine.js';
import { RequestLimiter } from '../http/request-limiter.js';
import { Notifier } from '../notify/notifier.js';
import { TRUSTS_EVERYONE } from '../request/address.js';
import { RuleSet } from '../rules/rule-set.js';
import type { AdmissionHook, CostHook, OutcomeHook } from '../rules/types.js';
import type { Backend, Store } from '../stores/store.js';
import { formatAddress, Listener } from './listener.js';
import type { Logger } from './log.js';
import { Lookups } from './lookups.js';
import { needingRestart, withOpenListeners } from './startup-settings.js';
import { StoreWatch } from './store-watch.js';
import type { FileWatcher } from './watch.js';

export interface RuntimeOptions {
  /** Reads the rules, at start-up and for each reload. */
  readonly read: () => Promise<Config>;
  readonly watcher: FileWatcher;
  readonly log: Logger;
  readonly store: Store;
}

export type ReloadResult = { readonly ok: true } | { readonly ok: false; readonly error: Error };

/** Loads what goes with the next rules, or throws to keep the old ones. What it returns puts the result in force. */
export type Preparation = (next: Config) => (() => void) | Promise<() => void>;

export interface StopOptions {
  /** How long to go on taking connections once readiness fails, so that load balancers notice. */
  readonly delayMs: number;
  /** How long requests then have to finish. */
  readonly timeoutMs: number;
}

interface InForce {
  readonly config: Config;
  readonly rules: RuleSet;
  readonly limiter: RequestLimiter<undefined>;
  readonly sources: ConfiguredSources;
}

/** What a server's listeners share: one store, the rules in force, the log, and a life from start to stop. */
export class Runtime {
  readonly log: Logger;
  readonly store: Backend;
  readonly storeWatch: StoreWatch;
  readonly notifier: Notifier;
  readonly lookups: Lookups;
  /** Where each listener is bound, by name, with its real port. */
  readonly addresses: Record<string, ListenAddress> = {};
  /** False until every listener is open, and again once stopping begins. The state of the store is no part of it. */
  ready = false;
  /** The settings whose new values in the file are not in force until a restart. */
  awaitingRestart: readonly string[] = [];
  readonly #read: () => Promise<Config>;
  readonly #startedWith: Config;
  readonly #watcher: FileWatcher;
  readonly #listeners = new Map<string, Listener>();
  readonly #preparations: Preparation[] = [];
  readonly #reloadHooks: ((result: ReloadResult) => void)[] = [];
  readonly #stopHooks: ((deadline: AbortSignal) => unknown)[] = [];
  readonly #costHooks: CostHook[] = [];
  #onOutcome: OutcomeHook | undefined;
  #onAdmission: AdmissionHook | undefined;
  #inForce: InForce;
  #reloading: Promise<unknown> = Promise.resolve();
  #stopping: Promise<void> | undefined;

  constructor(config: Config, { read, watcher, log, store }: RuntimeOptions) {
    this.log = log;
    this.lookups = new Lookups(log);
    this.#read = read;
    this.#watcher = watcher;
    this.#startedWith = config;
    this.store = Engine.of(store).store;
    this.notifier = new Notifier(Engine.of(store), (error) => log.error({ error: error.message }, 'webhook failed'));
    this.#inForce = this.#compile(config);
    this.notifier.follow(this.rules.compiled.values());
    this.#logWarnings();
    this.storeWatch = new StoreWatch(this.store, log, () => this.config.storeTimeout);
    this.onStop(() => this.storeWatch.stopChecking());
  }

  get storeIsUp(): boolean {
    return this.storeWatch.outage === undefined;
  }

  get config(): Config {
    return this.#inForce.config;
  }

  get rules(): RuleSet {
    return this.#inForce.rules;
  }

  get limiter(): RequestLimiter<undefined> {
    return this.#inForce.limiter;
  }

  /** Hears each rule that a request meets, across reloads. Until someone asks, the rules report nothing. */
  onOutcome(hook: OutcomeHook): void {
    const earlier = this.#onOutcome;
    const both: OutcomeHook = (charge, outcome, decision) => {
      earlier!(charge, outcome, decision);
      hook(charge, outcome, decision);
    };
    this.#onOutcome = earlier ? both : hook;
    this.#inForce = this.#compile(this.config);
  }

  /** Hears each request once, across reloads. There is room for one hook. */
  onAdmission(hook: AdmissionHook): void {
    this.#onAdmission = hook;
    this.#inForce = this.#compile(this.config);
  }

  onCost(hook: CostHook): void {
    this.#costHooks.push(hook);
  }

  beforeReload(prepare: Preparation): void {
    this.#preparations.push(prepare);
  }

  onReload(hook: (result: ReloadResult) => void): void {
    this.#reloadHooks.push(hook);
  }

  /** Runs while the listeners drain, and before the store closes. It must finish once the deadline aborts. */
  onStop(hook: (deadline: AbortSignal) => unknown): void {
    this.#stopHooks.push(hook);
  }

  /** Reloads whenever this file changes. Call it before the file is read, so that no change is missed. */
  watch(path: string): Promise<void> {
    return this.#watcher.add(path);
  }

  /** Opens an HTTP server, which is drained on stop. The name is that of its section in the rules file. */
  async listen(name: string, server: Server, address: ListenAddress): Promise<ListenAddress> {
    const listener = new Listener(server);
    const bound = await listener.open(name, address);
    server.on('error', (error) => this.log.error({ listener: name, error: error.message }, 'listener failed'));
    this.#listeners.set(name, listener);
    this.addresses[name] = bound;
    this.log.info({ listener: name, url: this.urlOf(name) }, 'listening');
    return bound;
  }

  urlOf(name: string): string {
    return `http://${formatAddress(this.addresses[name]!)}`;
  }

  /** Puts the rules in force all at once or not at all, on the same store, so counts survive. It never rejects. */
  reload(): Promise<ReloadResult> {
    const reloaded = this.#reloading.then(async () => {
      const result = await this.#tryReload();
      for (const hook of this.#reloadHooks) hook(result);
      return result;
    });
    this.#reloading = reloaded;
    return reloaded;
  }

  stop(options: StopOptions): Promise<void> {
    this.#stopping ??= this.#drain(options);
    return this.#stopping;
  }

  #compile(config: Config): InForce {
    const sources = new ConfiguredSources(
      config,
      this.store,
      { onResult: this.lookups.record, warn: this.lookups.warn },
      this.#inForce?.sources,
    );
    const rules = new RuleSet(config, this.store, {
      sources,
      notifier: this.notifier,
      onOutcome: this.#onOutcome,
      onAdmission: this.#onAdmission,
      onCost: (rule, cost) => {
        for (const hook of this.#costHooks) hook(rule, cost);
      },
    });
    // `check` already warns of trusting every proxy, so that is not logged again here.
    const warn = (message: string): void => void (message !== TRUSTS_EVERYONE && this.log.warn(message));
    return { config, rules, sources, limiter: new RequestLimiter(rules, warnOnce(warn)) };
  }

  #logWarnings(): void {
    for (const warning of warningsAbout(this.config)) this.log.warn(warning);
  }

  /** An export writes its header first, and its rows once its query ends. */
  #keepExportedKeys({ clients }: Config): void {
    const { keysFile, keys } = this.config.clients;
    if (keysFile === clients.keysFile && clients.keys.keepExported(keys))
      this.log.warn({ keysFile }, 'the keys file has no keys, so its old ones stay. Restart to drop them all.');
  }

  async #tryReload(): Promise<ReloadResult> {
    const earlier = this.config.rules;
    let written: Config;
    try {
      written = await this.#read();
      this.#keepExportedKeys(written);
      const next = withOpenListeners(written, this.#startedWith, this.config);
      // With a long file each step takes a while, so requests are served between them.
      await nextTurn();
      const compiled = this.#compile(next);
      await nextTurn();
      const commits: (() => void)[] = [];
      for (const prepare of this.#preparations) commits.push(await prepare(next));
      this.#inForce = compiled;
      this.notifier.follow(compiled.rules.compiled.values());
      for (const commit of commits) commit();
    } catch (error) {
      this.log.error({ error: (error as Error).message }, 'reload failed, so the old rules stay in force');
      return { ok: false, error: error as Error };
    }
    const settings = needingRestart(this.#startedWith, written);
    this.awaitingRestart = settings;
    if (settings.length > 0) this.log.warn({ settings }, 'these settings keep their old values until a restart');
    const removed = earlier.map(({ name }) => name).filter((name) => !this.rules.rule(name));
    if (removed.length > 0) this.log.warn({ removed }, 'these rules no longer apply');
    this.#logWarnings();
    this.log.info({ rules: this.config.rules.length }, 'rules reloaded');
    return { ok: true };
  }

  async #drain({ delayMs, timeoutMs }: StopOptions): Promise<void> {
    this.ready = false;
    this.#watcher.close();
    this.log.info({ delayMs, timeoutMs }, 'stopping');
    for (const listener of this.#listeners.values()) listener.stopKeepingAlive();
    await pause(delayMs);

    const timeUp = new AbortController();
    const timer = setTimeout(() => timeUp.abort(), timeoutMs);
    const drain = async (name: string): Promise<void> => {
      const connections = await this.#listeners.get(name)?.drain(timeUp.signal);
      if (connections) this.log.warn({ listener: name, connections }, 'connections cut off');
    };
    const serving = [...this.#listeners.keys()].filter((name) => name !== 'admin');
    await Promise.allSettled([...serving.map(drain), ...this.#stopHooks.map(async (hook) => hook(timeUp.signal))]);
    // Last, so that probes get their answer throughout.
    await drain('admin');
    clearTimeout(timer);
    await this.notifier.close();
    await this.store.close();
    this.log.info('stopped');
  }
}
