// The market: chooses a symbol, and keeps its four panels up to date.

import { get } from '../api.js';
import { onFork } from '../connection.js';
import { byId, element, setText, syncList } from '../dom.js';
import { refreshNow, watch } from '../poll.js';
import { recall, remember } from '../session.js';
import { refreshBook } from './book.js';
import { startListing } from './listing.js';
import { Orders } from './orders.js';
import { Ticket } from './ticket.js';
import { Trades } from './trades.js';

export { stateAt } from './past.js';
export { describe } from './words.js';

export const stopped = 'Trading has stopped';

const picker = byId('symbol');

export function start(user) {
  const orders = new Orders();
  const ticket = new Ticket(user, order => orders.reveal(order));
  let trades = new Trades(user);
  let chosen = recall('symbol');
  let empty = false;
  const choose = symbol => {
    remember('symbol', chosen = symbol);
    refreshNow();
  };

  setText(byId('trades-title'), user.operator ? 'Recent trades' : 'Your recent trades');
  setText(byId('trades-side'), user.operator ? 'Taker' : 'Your side');
  if (user.operator) startListing(choose);
  picker.addEventListener('change', () => {
    ticket.setSymbol(picker.value);
    choose(picker.value);
  });
  onFork(() => {
    trades = new Trades(user);
  });

  watch(async () => {
    const { journal, last_event: lastEvent, symbols } = await get('symbols');
    syncList(picker, symbols, { key: s => s.symbol, create: s => element('option', '', s.symbol) });
    const listing = symbols.find(s => s.symbol === chosen) ?? symbols.find(s => s.symbol === picker.value);
    if (listing && picker.value !== listing.symbol) picker.value = listing.symbol;
    // The first symbol counts as chosen, so that one listed later cannot take its place.
    if (listing && !chosen) remember('symbol', chosen = listing.symbol);
    if (!listing && !empty) byId('listing').open = true;
    empty = !listing;
    ticket.setSymbol(listing?.symbol);
    setText(byId('symbol-note'), describeListing(listing, user));
    await Promise.all([refreshBook(listing), trades.refresh(journal, lastEvent, listing), orders.refresh(ticket.account)]);
  }, { errorLine: byId('market-error') });
}

function describeListing(listing, user) {
  if (!listing) return `No symbol is listed yet. ${user.operator ? 'List one below.' : 'An operator can list one.'}`;
  return `Tick ${listing.tick}, lot ${listing.lot}${listing.halted ? '. Halted: orders are refused.' : ''}`;
}
