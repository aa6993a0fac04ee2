// What is shown is in the address, so that it survives a reload and can be sent to someone.

/** As in `#episodes`, `#episode=12` or `#episode=12&outcome=breached&search=refund`. */
function address() {
  return new URLSearchParams(location.hash.slice(1));
}

function addressWith(changes) {
  const parts = address();
  Object.entries(changes).forEach(([name, value]) => (value == null || value === "" ? parts.delete(name) : parts.set(name, value)));
  return `#${[...parts].map((pair) => pair.filter(Boolean).map(encodeURIComponent).join("=")).join("&")}`;
}

/** Notes a choice that Back should not stop at, such as each letter of a search. */
function remember(changes) {
  history.replaceState(null, "", addressWith(changes));
}
