// The newest trades of each symbol, picked from the end of the event log.

import { get } from '../api.js';
import { padLike } from './decimal.js';
import { byId, element, setText, syncList } from '../dom.js';
import { clock } from '../format.js';

const rows = 11;
// No refresh is sent more events than this.
const pageSize = 1000;
// A trader is sent only its own, so it can look through all that the server has in memory.
const traderLookBack = 30_000;

export class Trades {
  #journal;
  #next;
  #bySymbol;
  // #lookBack is how far from the end a refresh may begin. It skips what is older.
  #lookBack;

  constructor(user) {
    this.#lookBack = user.operator ? pageSize : traderLookBack;
  }

  async refresh(journal, lastEvent, listing) {
    if (journal !== this.#journal || lastEvent + 1 < this.#next) {
      this.#journal = journal;
      this.#next = 1;
      this.#bySymbol = new Map();
    }
    const from = Math.max(this.#next, lastEvent + 1 - this.#lookBack);
    if (from <= lastEvent) {
      const { events, next } = await get('events', { from, limit: Math.min(lastEvent + 1 - from, pageSize) });
      this.#next = Math.min(next, lastEvent + 1);
      for (const trade of events.filter(event => event.type === 'trade' && event.seq <= lastEvent)) {
        this.#bySymbol.set(trade.symbol, [trade, ...this.#bySymbol.get(trade.symbol) ?? []].slice(0, rows));
      }
    }
    show(this.#bySymbol.get(listing?.symbol) ?? [], listing);
  }
}

function show(trades, listing) {
  byId('no-trades').hidden = trades.length > 0;
  syncList(byId('trades'), trades, {
    key: trade => trade.seq,
    create: () => element('tr', '', element('td', 'quiet'), element('td', 'side'), element('td', 'number'), element('td', 'number')),
    update(row, trade) {
      // A trade's side is the taker's. A trader who is not told the taker was the maker.
      const bought = (trade.side === 'buy') === ('taker_account' in trade);
      row.className = bought ? 'buy' : 'sell';
      [clock(trade.time), bought ? 'Buy' : 'Sell', padLike(trade.price, listing.tick), padLike(trade.qty, listing.lot)]
        .forEach((text, i) => setText(row.cells[i], text));
    },
  });
}
