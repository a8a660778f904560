// Connections as TCP makes them, and the tree of links on top.
import { reportForServer } from '../../src/agent/policy/serves-only.js';
import { groupsOf, newBranch, stepBranch } from '../../src/agent/policy/tree.js';

/** One direction of a connection. It keeps its order, and holds what it cannot deliver. */
export class Channel {
  #queue = [];
  #isMoving = false;

  constructor(from, to) {
    [this.from, this.to] = [from, to];
  }

  send(delivery) {
    this.#queue.push(delivery);
    if (this.#isMoving) return;
    this.#isMoving = true;
    const { timeline, random } = this.from.job;
    timeline.after(random.between(1, 20), () => this.#deliver());
  }

  #deliver() {
    const blocked = this.from === this.to ? undefined : [this.from, this.to].find((pod) => pod.isCut);
    if (blocked) return blocked.whenMended(() => this.#deliver());
    this.to.whenAwake(() => {
      this.#isMoving = false;
      for (const delivery of this.#queue.splice(0)) if (this.to.isRunning) delivery();
    });
  }
}

/** A login from a branch to a pod, and the `link` at its far end. */
class Link {
  isOpen = true;
  #isServed = true;

  constructor(keeper, far) {
    this.keeper = keeper;
    [this.near, this.far] = [keeper.level.pod, far];
    [this.down, this.up] = [new Channel(this.near, far), new Channel(far, this.near)];
    this.below = new Level(far, (message) => this.sendUp(message));
    this.id = ++far.job.linkCount;
    far.links.add(this);
    for (const pod of [this.near, far]) pod.connections.add(this);
    this.up.send(() => this.isOpen && keeper.step({ type: 'greeted' }));
  }

  sendDown(message) {
    this.down.send(() => {
      if (!this.#isServed) return;
      if (message.type === 'members') return this.below.linkTo(message.hosts);
      this.below.sendDown(message);
      if (!this.far.servesOnly) return this.far.tell({ type: 'directive', link: this.id, directive: message });
      if (message.serial !== this.serial)
        this.sendUp(reportForServer(this.far.name, this.far.instance, undefined, message));
      this.serial = message.serial;
    });
  }

  sendUp(message) {
    this.up.send(() => this.isOpen && this.keeper.level.onMessage(message));
  }

  /** ssh has ended. */
  closeNear() {
    if (!this.isOpen) return;
    this.isOpen = false;
    this.near.connections.delete(this);
    this.down.send(() => this.closeFar());
    this.keeper.step({ type: 'closed' });
  }

  /** The link has ended. */
  closeFar() {
    if (!this.#isServed) return;
    this.#isServed = false;
    this.far.links.delete(this);
    this.far.connections.delete(this);
    this.below.linkTo([]);
    this.far.tell({ type: 'link-closed', link: this.id });
    this.up.send(() => this.closeNear());
  }

  onEnd(pod) {
    if (pod === this.far) this.closeFar();
    else this.closeNear();
  }

  /** The keep-alives of ssh and sshd end it, if the silence lasts. */
  onSilence(pod) {
    const { near, far, keeper } = this;
    const silence = pod.silences;
    const unlessOver = (close) => () => pod.isSilent && pod.silences === silence && close();
    if (!near.isFrozen)
      near.after(
        4000 * (keeper.branch.connectSeconds + 1),
        unlessOver(() => this.closeNear()),
      );
    if (!far.isFrozen)
      far.after(
        far.job.settings.waitMs + 1000,
        unlessOver(() => this.closeFar()),
      );
  }
}

/** Keeps the login of one branch. */
class Keeper {
  constructor(level, members) {
    this.level = level;
    this.branch = newBranch(members, level.pod.now());
    this.step({ type: 'tick' });
  }

  step(event) {
    const { pod, onMessage, directive } = this.level;
    if (this.isClosed || !pod.isRunning) return;
    const [branch, effects] = stepBranch(this.branch, event, pod.now());
    this.branch = branch;
    // No simulated login blocks, so only a branch that waits needs its tick.
    if (branch.state === 'waiting') pod.after(branch.wakeAt - pod.now(), () => this.step({ type: 'tick' }));
    for (const effect of effects) {
      if (effect.type === 'dial') this.#dial(effect);
      if (effect.type === 'down') onMessage(effect);
      if (effect.type === 'brief')
        [{ type: 'members', hosts: effect.members }, directive].forEach((each) => this.sendDown(each));
    }
  }

  sendDown(message) {
    if (message && this.branch.state === 'linked') this.link.sendDown(message);
  }

  close() {
    this.isClosed = true;
    this.link?.closeNear();
  }

  #dial({ host, connectSeconds }) {
    const { pod } = this.level;
    const fail = () => this.step({ type: 'closed', failure: 'unreachable' });
    pod.after(pod.job.random.between(20, 200), () => {
      const far = pod.job.dns.get(host);
      if (this.isClosed) return;
      if (pod.isCut || far?.isSilent) pod.after(1000 * connectSeconds, fail);
      else if (far?.isRunning) this.link = new Link(this, far);
      else fail();
    });
  }
}

/** The branches of a leader or a link. */
export class Level {
  #keepers = [];

  constructor(pod, onMessage) {
    [this.pod, this.onMessage] = [pod, onMessage];
  }

  linkTo(hosts) {
    for (const keeper of this.#keepers) keeper.close();
    this.#keepers = groupsOf(hosts, this.pod.job.plan.fanOut).map((members) => new Keeper(this, members));
  }

  sendDown(directive) {
    this.directive = directive;
    for (const keeper of this.#keepers) keeper.sendDown(directive);
  }
}
