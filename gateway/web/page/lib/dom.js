// Views describe the page with h(), and patch() changes only what differs, so that focus,
// selection and scroll stay where the user left them. A string only ever becomes a text node.

const svgTags = new Set(['svg', 'line', 'path', 'text', 'tspan']);
const svgSpace = 'http://www.w3.org/2000/svg';
const described = new WeakMap();

// h describes an element, as in h('td.number', {title}, 42). The properties are optional. A
// child that is null, undefined or false leaves a gap, so its siblings keep their elements.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const given = children[0]?.constructor === Object && !described.has(children[0]);
  const { key, ...props } = given ? children.shift() : {};
  props.class = [...classes, props.class].filter(Boolean).join(' ') || null;
  const node = { tag, key, props, children: children.flat(Infinity) };
  described.set(node, null);
  return node;
}

export function patch(parent, children) {
  const old = new Map([...parent.childNodes].map((element) => [described.get(element)?.identity, element]));
  const wanted = new Set();
  children.forEach((child, place) => {
    if (child == null || child === false) return;
    const node = described.has(child) ? child : { text: String(child) };
    const identity = node.key === undefined ? `${node.tag} at ${place}` : `${node.tag} is ${node.key}`;
    wanted.add(update(old.get(identity) ?? create(node), node, identity));
    old.delete(identity);
  });
  for (const element of [...parent.childNodes]) if (!wanted.has(element)) element.remove();

  // Moving an element would drop its focus and selection, so the others move around it.
  let next = parent.firstChild;
  for (const element of wanted) {
    if (element === next || (element.parentNode && inUse(element) && follows(element, next))) next = element.nextSibling;
    else parent.insertBefore(element, next);
  }
}

function inUse(element) {
  return element.contains(document.activeElement) || element.contains(getSelection().anchorNode);
}

const follows = (element, other) => other?.compareDocumentPosition(element) === Node.DOCUMENT_POSITION_FOLLOWING;

function create({ tag }) {
  if (!tag) return document.createTextNode('');
  return svgTags.has(tag) ? document.createElementNS(svgSpace, tag) : document.createElement(tag);
}

function update(element, node, identity) {
  const before = described.get(element)?.node;
  if (before === node) return element;
  described.set(element, { node, identity });
  if (!node.tag) {
    if (element.data !== node.text) element.data = node.text;
    return element;
  }
  patch(element, node.children);
  for (const name of Object.keys({ ...before?.props, ...node.props })) {
    if (node.props[name] !== before?.props[name]) assign(element, name, node.props[name]);
  }
  return element;
}

function assign(element, name, value) {
  if (name.startsWith('on') || name === 'checked') element[name] = value;
  else if (name === 'value' && element.value !== value) element.value = value ?? '';
  else if (name.startsWith('--')) element.style.setProperty(name, value ?? '');
  else if (value == null || (value === false && !name.startsWith('aria-'))) element.removeAttribute(name);
  else element.setAttribute(name, value);
}
