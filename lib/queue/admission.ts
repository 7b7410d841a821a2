import { Line, type Place } from '../line';

/** etcd loads a whole queue for each read of it, so further callers of a name wait in memory. */
const MAX_WAITING_PER_NAME = 16;
/** Enough to fill every transaction in flight. A flood of callers then takes leases gradually. */
const MAX_JOINING = 1024;

/** Lets in a limited number at a time, first come first served. */
class Turnstile {
  #room: number;
  #line: Line<Ticket> | undefined;

  constructor(capacity: number) {
    this.#room = capacity;
  }

  get full(): boolean {
    return this.#room === 0;
  }

  /** Where it is full, returns the ticket's place in its line. */
  enter(ticket: Ticket): Place<Ticket> | undefined {
    if (this.full) return (this.#line ??= new Line()).join(ticket);
    this.#room--;
    return undefined;
  }

  stepOut(place: Place<Ticket>): void {
    this.#line?.leave(place);
  }

  leave(): void {
    const next = this.#line?.front;
    if (next) next.admit();
    else this.#room++;
  }
}

/** The way into one name's queue, which is kept while any ticket names it. */
class Lobby {
  readonly seats = new Turnstile(MAX_WAITING_PER_NAME);
  /** Two joins in one transaction would share a token, and in two they could change places. */
  readonly door = new Turnstile(1);
  tickets = 0;

  constructor(readonly name: string) {}
}

/** A caller's way through the turnstiles. All take them in one order, so none can deadlock. */
export class Ticket {
  #passed = 0;
  #place: Place<Ticket> | undefined;

  constructor(
    private readonly caller: { nudge(): void },
    readonly lobbies: readonly Lobby[],
    /** How many seats it takes: one in each lobby, or none. */
    private readonly seats: number,
    private readonly floor: Turnstile,
  ) {}

  /** Whether another caller is joining one of these queues right now. */
  get crowded(): boolean {
    return this.lobbies.some(({ door }) => door.full);
  }

  /** Whether the caller may join now. If not, it is nudged when it should ask again. */
  advance(): boolean {
    while (!this.#place && this.#passed <= this.seats + this.lobbies.length) {
      this.#place = this.#next().enter(this);
      if (!this.#place) this.#passed++;
    }
    return !this.#place;
  }

  /** Its turn has come at the turnstile where it waits. */
  admit(): void {
    this.#stepOut();
    this.#passed++;
    this.caller.nudge();
  }

  /** Lets the next caller join, and keeps this one's seats. */
  joined(): void {
    this.#retreat(this.seats);
  }

  handBack(): void {
    this.#retreat(0);
  }

  /** The seats, then the doors, then the floor. */
  #next(): Turnstile {
    const { lobbies, seats } = this;
    const passed = this.#passed;
    return (passed < seats ? lobbies[passed]?.seats : lobbies[passed - seats]?.door) ?? this.floor;
  }

  #stepOut(): void {
    if (this.#place) this.#next().stepOut(this.#place);
    this.#place = undefined;
  }

  #retreat(to: number): void {
    this.#stepOut();
    while (this.#passed > to) {
      this.#passed--;
      this.#next().leave();
    }
  }
}

/** Decides which of a client's callers may join their queues in etcd, in order of arrival. */
export class Admission {
  readonly #lobbies = new Map<string, Lobby>();
  readonly #floor = new Turnstile(MAX_JOINING);

  /** `names` must be sorted. A caller that will not wait needs no seat. */
  issue(caller: { nudge(): void }, names: readonly string[], waits: boolean): Ticket {
    const lobbies = names.map((name) => {
      let lobby = this.#lobbies.get(name);
      if (!lobby) this.#lobbies.set(name, (lobby = new Lobby(name)));
      lobby.tickets++;
      return lobby;
    });
    return new Ticket(caller, lobbies, waits ? names.length : 0, this.#floor);
  }

  retire(ticket: Ticket): void {
    ticket.handBack();
    for (const lobby of ticket.lobbies) if (--lobby.tickets === 0) this.#lobbies.delete(lobby.name);
  }
}
