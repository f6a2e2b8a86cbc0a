// What the page keeps across a reload. It stays in this tab, and belongs to one user.

const prefix = 'daybook.';

// The back button can bring back a page as it was left, with the token of a user who has
// signed out since. Such a page shows nothing and stores nothing, until a new one replaces it.
let outdated = false;
addEventListener('pageshow', ({ persisted }) => {
  if (!persisted) return;
  outdated = document.body.hidden = true;
  location.reload();
});

// stored does without storage where the browser forbids it, or has no room left.
function stored(use) {
  try {
    return outdated ? null : use(sessionStorage);
  } catch {
    return null;
  }
}

export const recall = name => stored(storage => JSON.parse(storage.getItem(prefix + name)));

export const remember = (name, value) => stored(storage => storage.setItem(prefix + name, JSON.stringify(value)));

export const nameOf = user => (user.operator ? 'operator' : `account ${user.account}`);

// claimSession forgets everything but the token if the last user was somebody else.
export function claimSession(user) {
  if (recall('user') === nameOf(user)) return;
  const token = recall('token');
  stored(storage => Object.keys(storage).filter(key => key.startsWith(prefix)).forEach(key => storage.removeItem(key)));
  remember('token', token);
  remember('user', nameOf(user));
}
