// The order ticket. What it holds survives a reload.

import { serverTime } from '../connection.js';
import { byId, onSubmit, setText } from '../dom.js';
import { asTime, moment, toSecond } from '../format.js';
import { refreshNow } from '../poll.js';
import { Sender } from '../sender.js';
import { recall, remember } from '../session.js';
import { fromUnits, shortest, units } from './decimal.js';
import { fieldsOf, inWordsOf } from './form.js';
import { reason } from './words.js';

const form = byId('ticket');
const fields = form.elements;

const unitMilliseconds = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

export class Ticket {
  #sender;
  #symbol;
  #lastId = 0;
  // #tif is what the user last chose. A market order cannot follow it if it is "gtc".
  #tif;

  // onOpen gets the event of an order that was accepted, and is still on the book.
  constructor(user, onOpen) {
    const draft = recall('ticket') ?? {};
    for (const [name, value] of Object.entries(draft)) fields[name].value = value;
    this.#tif = draft.tif ?? 'gtc';
    fields.account.readOnly = !user.operator;
    if (!user.operator) fields.account.value = user.account;

    this.#sender = new Sender(byId('ticket-outcome'), {
      summarize,
      explain: inWordsOf(form),
      onAnswer: ({ terms }, { events }) => {
        if (events[0].type !== 'accepted') return;
        if (leftOf(events) > 0n && !cancellationOf(events)) onOpen(events[0]);
        // Without a quantity, no stray press can place the order a second time.
        if (termsOf(this.#order()) === terms) fields.qty.value = '';
        this.#update();
      },
    });
    form.addEventListener('input', event => {
      if (event.target === fields.tif) this.#tif = fields.tif.value;
      this.#update();
    });
    fields.account.addEventListener('change', refreshNow);
    onSubmit(form, () => this.#place());
    this.#update();
  }

  get account() {
    return fields.account.value.trim();
  }

  setSymbol(symbol) {
    this.#symbol = symbol;
    fields.place.disabled = !symbol;
    this.#name();
  }

  #update() {
    const keep = fields.tif.querySelector('[value="gtc"]');
    keep.hidden = keep.disabled = fields.price.value.trim() === '';
    fields.tif.value = this.#tif === 'gtc' && keep.disabled ? 'ioc' : this.#tif;
    remember('ticket', { ...fieldsOf(form), tif: this.#tif });
    this.#name();
  }

  #order() {
    return { type: 'order', symbol: this.#symbol, ...fieldsOf(form) };
  }

  #name() {
    setText(byId('ticket-title'), this.#symbol ? `Order ticket for ${this.#symbol}` : 'Order ticket');
    setText(fields.place, this.#symbol ? labelOf(this.#order()) : 'No symbol is listed');
  }

  async #place() {
    const order = this.#order();
    // The time in milliseconds does not repeat after a reload, and is far below 2^53.
    const id = this.#lastId = Math.max(Date.now(), this.#lastId + 1);
    const body = JSON.stringify({ ...order, id, expires: order.expires && expiryOf(order.expires) });
    await this.#sender.send({ path: 'commands', body, terms: termsOf(order), label: labelOf(order) });
  }
}

const labelOf = ({ side, qty, symbol, price }) => [side === 'buy' ? 'Buy' : 'Sell', qty, symbol, 'at', price ?? 'market'].filter(Boolean).join(' ');

// termsOf is equal for two orders that ask for the same, however their numbers are written.
const termsOf = order => JSON.stringify({ ...order, price: order.price && shortest(order.price), qty: order.qty && shortest(order.qty) });

// expiryOf takes a time, or a span such as "10m" that counts from now by the server's clock.
function expiryOf(text) {
  const [, amount, unit] = /^(\d{1,6}) ?([smhd])$/i.exec(text) ?? [];
  return unit ? new Date(serverTime() + amount * unitMilliseconds[unit.toLowerCase()]).toISOString() : asTime(text);
}

const leftOf = events => events.filter(event => event.type === 'trade').reduce((left, trade) => left - units(trade.qty), units(events[0].qty));

const cancellationOf = events => events.find(event => event.type === 'cancelled');

function summarize({ label }, { events }) {
  const [first] = events;
  if (first.type === 'rejected') return { text: `${label} was rejected: ${reason(first)}.`, failed: true };
  const left = leftOf(events);
  const cancelled = cancellationOf(events);
  const parts = [];
  if (left < units(first.qty)) parts.push(`${fromUnits(units(first.qty) - left)} traded at ${pricesOf(events)}`);
  if (cancelled) parts.push(`${fromUnits(left)} cancelled, as ${reason(cancelled)}`);
  else if (left > 0n) parts.push(`${fromUnits(left)} on the book${first.expires ? ` until ${moment(toSecond(first.expires))}` : ''}`);
  return { text: `${label} was accepted as order ${first.id}: ${parts.join(', ')}.` };
}

function pricesOf(events) {
  const prices = events.filter(event => event.type === 'trade').map(trade => trade.price);
  return prices[0] === prices.at(-1) ? prices[0] : `${prices[0]} to ${prices.at(-1)}`;
}
