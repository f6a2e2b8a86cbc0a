// Commands and events in words.

const reasons = {
  requested: 'as requested',
  unfilled: 'it could not fill',
  expired: 'it had expired',
  not_due: 'it is not due to expire',
  self_trade: 'it met an order of its own account',
  already_listed: 'the symbol is listed already',
  unknown_symbol: 'the symbol is not listed',
  unknown_order: 'no such order is open',
  duplicate_id: 'its id is taken',
  halted: 'trading is halted',
  bad_price: 'the price is not a multiple of the tick',
  bad_qty: 'the quantity is not a multiple of the lot',
  too_many_orders: 'too many orders are open',
};

export const reason = event => reasons[event.reason] ?? event.reason;

const order = r => `order ${r.id} of ${r.account}`;
const terms = r => `${r.side} ${r.qty} ${r.symbol} at ${r.price ?? 'market'}, ${r.tif}${r.expires ? `, until ${r.expires}` : ''}`;
const steps = r => `${r.symbol}, with tick ${r.tick} and lot ${r.lot}`;

const sentences = {
  setup: r => `rules version ${r.rules}, an id window of ${r.id_window}, at most ${r.max_open_orders} open orders`,
  list: steps,
  order: r => `${terms(r)}, as ${order(r)}`,
  reduce: r => `${order(r)}, by ${r.qty}`,
  replace: r => `${order(r)}, with ${r.qty} at ${r.price}`,
  cancel: order,
  expire: r => `${order(r)}, and any others that are due`,
  halt: r => r.symbol,
  execute: r => `${r.side} ${r.qty} ${r.symbol} at ${r.price}, against order ${r.maker_id} of ${r.maker_account}`,
  resume: r => r.symbol,

  listed: steps,
  accepted: r => `${order(r)}: ${terms(r)}`,
  trade: r => `${r.qty} ${r.symbol} at ${r.price}: ${r.taker_account} ${r.side === 'buy' ? 'bought from' : 'sold to'} order ${r.maker_id} of ${r.maker_account}`,
  reduced: r => `${order(r)}, to ${r.qty} ${r.symbol}`,
  replaced: r => `${order(r)}, now ${r.qty} ${r.symbol} at ${r.price}`,
  cancelled: r => `${order(r)}, with ${r.qty} ${r.symbol} left: ${reason(r)}`,
  rejected: r => `${r.account ? order(r) : r.symbol}: ${reason(r)}`,
  halted: r => r.symbol,
  resumed: r => r.symbol,
};

// describe says what follows a record's type. A record that it does not know is shown as JSON.
export const describe = record => sentences[record.type]?.(record);
