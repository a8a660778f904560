// A container with `run`: the agent's real reducers, on a clock of its own, with simulated effects.
import { newHost } from '../../src/agent/policy/host.js';
import { startLeader, stepLeader } from '../../src/agent/policy/leader.js';
import { startWorker, stepWorker } from '../../src/agent/policy/worker.js';
import { emptyHistory, mergeHistories } from '../../src/agent/records.js';
import { Launcher } from './launcher.js';
import { Channel, Level } from './network.js';
import { Work } from './work.js';

const YEAR_MS = 365 * 86_400_000;

export class Pod {
  isRunning = true;
  isCut = false;
  isFrozen = false;
  /** How often it has fallen silent. */
  silences = 0;
  /** The links that end here, and all that is connected to it. */
  links = new Set();
  connections = new Set();
  work = new Work(this);
  launchers = [];
  log = [];
  files = [];
  #held = { mended: [], awake: [] };
  #events = [];
  #wakeAt;

  /** `history` is what an earlier container of this pod has saved. */
  constructor(job, name, history = emptyHistory()) {
    const { random, plan, timeline } = job;
    Object.assign(this, { job, name, history, startedAt: timeline.now, instance: `${name}#${job.pods.length}` });
    this.isLeader = name === job.leaderName;
    this.servesOnly = !this.isLeader && plan.servesOnly === true;
    // Clocks differ in their start, in their speed and in the date that they show.
    [this.bootMs, this.speed] = [random.between(0, YEAR_MS), plan.hasSkew ? random.between(980, 1020) / 1000 : 1];
    const epochMs = 50 * YEAR_MS - this.bootMs + (plan.hasSkew ? random.between(-YEAR_MS, YEAR_MS) : 0);
    this.layout = job.layout();
    if (this.servesOnly) return;
    const identity = { host: name, leader: job.leaderName, instance: this.instance, epochMs };
    const { store } = job;
    const known = store ? mergeHistories(history, { ...store.history, starts: store.starts }) : history;
    const host = { ...newHost(identity, job.settings, this.#place(), known), results: store?.open(this) };
    const command = { program: 'mpirun', hidesLosses: plan.launcher === 'hiding', download: store && 'out' };
    const [state, effects] = this.isLeader
      ? startLeader(host, command, this.layout, this.now())
      : startWorker(host, this.now());
    this.state = state;
    this.level = new Level(this, (message) => this.tell({ type: 'message', message }));
    this.#carryOut(effects);
    if (this.isLeader) this.after(random.between(50, 500), () => this.tell({ type: 'reached-self' }));
  }

  get isSilent() {
    return this.isCut || this.isFrozen;
  }

  now() {
    return this.bootMs + Math.floor(this.job.timeline.now * this.speed);
  }

  /** By its own clock. */
  after(ms, action) {
    this.job.timeline.after(Math.ceil(Math.max(0, ms) / this.speed) + 1, () =>
      this.whenAwake(() => this.isRunning && action()),
    );
  }

  whenAwake(action) {
    if (this.isFrozen) this.#held.awake.push(action);
    else action();
  }

  whenMended(action) {
    this.#held.mended.push(action);
  }

  tell(event) {
    if (!this.isRunning || this.servesOnly) return;
    if (this.#events.push(event) === 1) this.#carryOut([], true);
  }

  /** `how` is isCut or isFrozen. */
  silence(how) {
    this[how] = true;
    this.silences++;
    this.silencedAt = this.job.timeline.now;
    for (const connection of this.connections) connection.onSilence(this);
  }

  restore(how) {
    this[how] = false;
    for (const action of this.#held[how === 'isCut' ? 'mended' : 'awake'].splice(0)) action();
  }

  /** As the kubelet does. */
  evict() {
    const { timeline, settings, plan } = this.job;
    if (this.evictedAt !== undefined) return;
    this.evictedAt = timeline.now;
    timeline.after(settings.graceMs, () => this.end(137));
    this.whenAwake(() =>
      this.servesOnly ? this.end(143) : this.tell({ type: 'stop', status: 143, lingers: plan.isWrapped === true }),
    );
  }

  showLayout() {
    this.layout = this.job.layout();
    this.whenAwake(() => {
      this.tell({ type: 'settings', settings: this.job.settings, place: this.#place() });
      if (this.isLeader) this.tell({ type: 'layout', layout: this.layout });
    });
  }

  /** The container has ended. */
  end(status) {
    if (this.status !== undefined) return;
    this.#endProcesses();
    this.status = status;
    this.job.onEnd(this);
  }

  #endProcesses() {
    if (!this.isRunning) return;
    this.isRunning = this.isFrozen = false;
    this.endedAt = this.job.timeline.now;
    this.restore('isFrozen');
    for (const rank of this.job.liveRanks) if (rank.pod === this) this.job.liveRanks.delete(rank);
    for (const connection of [...this.connections]) connection.onEnd(this);
  }

  #place() {
    const { hosts } = this.layout;
    const index = hosts.indexOf(this.name);
    return {
      ...(index >= 0 && { index, slots: 1 }),
      first: hosts[0],
      isLast: index >= 0 && index === hosts.length - 1,
    };
  }

  /** The event that is being handled stays first in the queue, so that those that it brings about wait. */
  #carryOut(first, hasEvent = false) {
    if (!hasEvent) this.#events.unshift(undefined);
    for (; this.#events.length > 0 && this.isRunning; this.#events.shift()) {
      const [event] = this.#events;
      const effects = event ? (this.isLeader ? stepLeader : stepWorker)(this.state, event, this.now()) : first;
      for (const effect of effects) this.#perform(effect);
    }
    this.#setAlarm();
  }

  /** Most alarms are put off before they are due, so one that is set stays, and looks again. */
  #setAlarm() {
    const { wakeAt } = this.state;
    if (wakeAt >= (this.#wakeAt ?? Infinity) || this.state.phase.is === 'exited') return;
    this.#wakeAt = wakeAt;
    this.after(wakeAt - this.now(), () => {
      if (this.#wakeAt !== wakeAt) return;
      this.#wakeAt = undefined;
      if (this.state.wakeAt > this.now()) return this.#setAlarm();
      this.tell({ type: 'tick', printedAt: this.watchedSince });
    });
  }

  #perform(effect) {
    const { job } = this;
    switch (effect.type) {
      case 'say':
        return this.log.push({ at: job.timeline.now, text: effect.text });
      case 'save-history':
        if (this.isLeader) job.store?.setHistory(this, effect.history);
        return (this.history = effect.history);
      case 'restore':
        job.store.restore(this, effect.stop);
        return this.after(job.random.between(20, 2000), () => this.tell({ type: 'restored' }));
      case 'hand-over':
        return job.store.put(this, { ...effect.origin, isFinal: true }, () => this.tell({ type: 'handed-over' }));
      case 'resume-work':
        return (this.copying = undefined);
      case 'set-variables':
        return (this.attempt = Number(effect.variables.JOBSSH_ATTEMPT));
      case 'end-work':
        return this.work.end(effect);
      case 'describe-ranks':
        return this.tell({ type: 'ranks-described', text: 'train is sleeping' });
      case 'end-logins':
        return effect.lost.forEach((lost) => this.launchers.at(-1)?.endLogins(lost));
      case 'send-up':
        return this.links.forEach((link) => link.sendUp(effect.message));
      case 'link-to':
        return this.level.linkTo(effect.hosts);
      case 'send-down':
        return this.level.sendDown(effect.directive);
      case 'join':
        return this.#join();
      case 'start':
        job.onStart(this);
        if (effect.watched) this.watchedSince = this.now();
        return this.launchers.push(new Launcher(this, effect.child, this.state.roster.layout.hosts, this.attempt));
      case 'exit':
        return job.store ? job.store.putLast(this, effect.status, () => this.#exit(effect)) : this.#exit(effect);
    }
  }

  #join() {
    const leader = this.job.dns.get(this.job.leaderName);
    const hosts = this.#place().isLast ? this.layout.hosts : [this.name];
    if (leader && !leader.isSilent && !this.isCut)
      new Channel(this, leader).send(() =>
        leader.tell({ type: 'join', host: this.name, instance: this.instance, hosts }),
      );
  }

  #exit({ status, cause, history }) {
    [this.records, this.cause, this.ownStatus] = [history.records, cause, status];
    if (cause) this.log.push({ at: this.job.timeline.now, text: cause });
    if (status !== 0 && this.job.plan.isWrapped && this.evictedAt !== undefined) this.#endProcesses();
    else this.end(status);
  }
}
