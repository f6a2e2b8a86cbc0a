// One account's open orders, a page at a time, each with a button to cancel it.

import { get } from '../api.js';
import { byId, element, setText, syncList } from '../dom.js';
import { moment, toSecond } from '../format.js';
import { refreshNow } from '../poll.js';
import { Sender } from '../sender.js';
import { reason } from './words.js';

const pageSize = 10;
const accountName = /^[\w./-]{1,16}$/;
// After a press of Cancel the rows stay where they are for so many milliseconds, so that
// no other order slides under a pointer that is about to click again.
const holdTime = 1500;

const body = byId('orders');

export class Orders {
  #sender = new Sender(byId('cancel-outcome'), { summarize });
  #account;
  // #from begins the page that is shown, and #next the one after it.
  #from;
  #next;
  // #wanted is a new order, to whose page the next refresh turns.
  #wanted;
  #heldUntil = 0;

  constructor() {
    byId('first-orders').addEventListener('click', () => this.#turnTo(undefined));
    byId('more-orders').addEventListener('click', () => this.#turnTo(this.#next));
  }

  reveal(order) {
    this.#wanted = order;
  }

  async refresh(account) {
    if (account !== this.#account) {
      this.#from = undefined;
      this.#heldUntil = 0;
    }
    this.#account = account;
    const named = accountName.test(account);
    const [asked, wanted] = [this.#from, this.#wanted];
    const page = named ? await findPage(account, asked, wanted?.account === account && wanted.id) : { orders: [] };
    if (asked !== this.#from || performance.now() < this.#heldUntil) return;
    if (wanted === this.#wanted) this.#wanted = undefined;
    this.#from = page.from;
    this.#next = page.next;
    this.#show(account, named, page.orders);
  }

  #show(account, named, orders) {
    const focused = body.closest('.card').contains(document.activeElement) && document.activeElement;
    setText(byId('orders-title'), named ? `Open orders of ${account}` : 'Open orders');
    setText(byId('orders-note'), orders.length > 0 ? '' : named ? 'None.' : 'An account is 1 to 16 letters, digits and . _ - /');
    byId('first-orders').hidden = !this.#from;
    byId('more-orders').hidden = !this.#next;
    syncList(body, orders, {
      key: order => `${account} ${order.id} ${order.side} ${order.symbol}`,
      create: order => this.#row(order),
      update(row, order) {
        setText(row.cells[2], order.price);
        setText(row.cells[3], order.qty);
        setText(row.cells[4], order.expires ? moment(toSecond(order.expires)) : '');
        row.classList.remove('closed');
      },
    });
    // Not to another order's button, where a second press would cancel the wrong one.
    if (focused && (!focused.isConnected || focused.hidden)) byId('orders-title').focus({ preventScroll: true });
  }

  #turnTo(from) {
    this.#from = from;
    this.#heldUntil = 0;
    refreshNow();
  }

  #row(order) {
    const button = element('button', '', 'Cancel');
    const row = element('tr', order.side,
      element('td', 'id quiet', String(order.id)),
      element('td', 'order', element('span', 'side', order.side === 'buy' ? 'Buy' : 'Sell'), ` ${order.symbol}`),
      element('td', 'number price'), element('td', 'number qty'), element('td', 'number expires quiet'), element('td', 'number action', button));
    button.ariaLabel = `Cancel order ${order.id}`;
    button.addEventListener('click', () => this.#cancel(row, order));
    return row;
  }

  async #cancel(row, { account, id, side, symbol }) {
    this.#heldUntil = performance.now() + holdTime;
    if (row.classList.contains('closed')) return;
    const label = `The cancel of order ${id} (${side} ${symbol} at ${row.cells[2].textContent})`;
    const answer = await this.#sender.send({ path: 'commands', body: JSON.stringify({ type: 'cancel', account, id }), label });
    if (!answer) return;
    row.classList.add('closed');
    this.#heldUntil = performance.now() + holdTime;
  }
}

// findPage reads the page that begins at from. It turns to the order with the id wanted if
// that is open on another page, and to the first page if nothing is left on this one.
async function findPage(account, from, wanted) {
  const read = async from => ({ from, ...await get('orders', { account, limit: pageSize, ...from && { from } }) });
  const has = page => page.orders.some(order => order.id === wanted);
  const page = await read(from);
  if (wanted && !has(page)) {
    const other = await read(wanted);
    if (has(other)) return other;
  }
  return from && page.orders.length === 0 ? read(undefined) : page;
}

function summarize({ label }, { events: [event] }) {
  if (event.type === 'rejected') return { text: `${label} was rejected: ${reason(event)}.`, failed: true };
  return { text: `${label} is done, with ${event.qty} left.` };
}
