// One account's open orders, a page at a time, each with a button to cancel it.

import { get, post } from '../api.js';
import { byId, element, oneAtATime, setText, showOutcome, syncList } from '../dom.js';
import { reason } from './words.js';

const pageSize = 10;
const accountName = /^[\w./-]{1,16}$/;

const body = byId('orders');

export class Orders {
  #onChange;
  #account;
  // #from begins the page that is shown, and #next the one after it.
  #from;
  #next;

  constructor(onChange) {
    this.#onChange = onChange;
    byId('first-orders').addEventListener('click', () => this.#turnTo(undefined));
    byId('more-orders').addEventListener('click', () => this.#turnTo(this.#next));
  }

  async refresh(account) {
    if (account !== this.#account) this.#from = undefined;
    this.#account = account;
    const named = accountName.test(account);
    const { orders, next } = named ? await get('orders', { account, limit: pageSize, ...this.#from && { from: this.#from } }) : { orders: [] };
    const panel = body.closest('.card');
    const focused = panel.contains(document.activeElement) && document.activeElement;

    this.#next = next;
    setText(byId('orders-title'), named ? `Open orders of ${account}` : 'Open orders');
    setText(byId('orders-note'), orders.length > 0 ? '' : named ? 'None.' : 'An account is 1 to 16 letters, digits and . _ - /');
    byId('first-orders').hidden = !this.#from;
    byId('more-orders').hidden = !next;
    syncList(body, orders, {
      key: order => `${account} ${order.id} ${order.side} ${order.symbol}`,
      create: order => this.#row(account, order),
      update(row, order) {
        setText(row.cells[2], order.price);
        setText(row.cells[3], order.qty);
      },
    });
    // Not to another order's button, where a second press would cancel the wrong one.
    if (focused && (!focused.isConnected || focused.hidden)) byId('orders-title').focus({ preventScroll: true });
  }

  #turnTo(from) {
    this.#from = from;
    this.#onChange();
  }

  #row(account, { id, side, symbol }) {
    const button = element('button', '', 'Cancel');
    button.ariaLabel = `Cancel order ${id}`;
    button.addEventListener('click', () => oneAtATime(button, () => cancel(account, id).then(this.#onChange)));
    return element('tr', side,
      element('td', 'id quiet', String(id)),
      element('td', '', element('span', 'side', side === 'buy' ? 'Buy' : 'Sell'), ` ${symbol}`),
      element('td', 'number'), element('td', 'number'), element('td', 'number', button));
  }
}

async function cancel(account, id) {
  const outcome = byId('cancel-outcome');
  try {
    const { events: [event] } = await post('commands', { type: 'cancel', account, id });
    const rejected = event.type === 'rejected';
    showOutcome(outcome, rejected ? `Order ${id} was not cancelled: ${reason(event)}.` : `Order ${id} cancelled, with ${event.qty} left.`, rejected);
  } catch (error) {
    showOutcome(outcome, error.message, true);
  }
}
