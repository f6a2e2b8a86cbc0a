// The market: chooses a symbol, and keeps its four panels up to date.

import { get } from '../api.js';
import { refreshBook } from './book.js';
import { showJournal } from '../connection.js';
import { byId, element, setText, syncList } from '../dom.js';
import { Orders } from './orders.js';
import { watchTicket } from './ticket.js';
import { Trades } from './trades.js';

export { describe } from './words.js';

const picker = byId('symbol');
const account = byId('account');

export class Market {
  #orders;
  #trades;

  // onChange follows whatever the user does that calls for a refresh.
  constructor({ onChange }) {
    this.#orders = new Orders(onChange);
    watchTicket(() => picker.value, onChange);
    picker.addEventListener('change', onChange);
    account.addEventListener('change', onChange);
  }

  setUser(user) {
    account.readOnly = !user.operator;
    account.value = user.operator ? account.defaultValue : user.account;
    setText(byId('trades-title'), user.operator ? 'Recent trades' : 'Your recent trades');
    setText(byId('trades-side'), user.operator ? 'Taker' : 'Your side');
    this.#trades = new Trades(user);
  }

  async refresh() {
    const { journal, last_event: lastEvent, symbols } = await get('symbols');
    showJournal(journal);
    syncList(picker, symbols, { key: s => s.symbol, create: s => element('option', '', s.symbol) });
    const listing = symbols.find(s => s.symbol === picker.value);
    setText(byId('symbol-note'), describeListing(listing));
    await Promise.all([
      refreshBook(listing),
      this.#trades.refresh(journal, lastEvent, listing),
      this.#orders.refresh(account.value.trim()),
    ]);
  }
}

function describeListing(listing) {
  if (!listing) return 'No symbol is listed yet. An operator lists one with a "list" command.';
  return `Tick ${listing.tick}, lot ${listing.lot}${listing.halted ? '. Halted: orders are refused.' : ''}`;
}
