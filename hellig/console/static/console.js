// Refreshes a page in place. Every page also works without this script.

const main = document.querySelector("main");
const connection = document.querySelector("#connection");
let previousHtml = "";
let latestRequest = 0;

// A form's `id` property is shadowed by a field of that name.
function getId(node) {
  return node.getAttribute?.("id") ?? "";
}

// Patches `node` to match `model`, so that focus, scrolling, typed text and open popovers survive.
function patchNode(node, model) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== model.nodeValue) node.nodeValue = model.nodeValue;
    return;
  }
  if (node.isEqualNode(model)) return;
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patchChildren(node, [...model.childNodes]);
}

// A child with an id matches by id. Any other matches only the next child, if it is of its kind.
function patchChildren(parent, models) {
  const ids = new Set(models.map(getId));
  for (const child of [...parent.children]) if (getId(child) && !ids.has(getId(child))) child.remove();
  const unused = [...parent.childNodes];
  for (const model of models) {
    const index = getId(model) ? unused.findIndex((child) => getId(child) === getId(model)) : 0;
    if (unused[index]?.nodeName === model.nodeName && getId(unused[index]) === getId(model)) {
      for (const skipped of unused.splice(0, index)) skipped.remove();
      patchNode(unused.shift(), model);
    } else {
      parent.insertBefore(model, unused[0] ?? null);
    }
  }
  for (const child of unused) child.remove();
}

export async function refreshPage() {
  const request = ++latestRequest;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(15_000) });
    const html = await response.text();
    if (request !== latestRequest) return;
    if (response.status === 401) return location.reload();
    const model = new DOMParser().parseFromString(html, "text/html").querySelector("main");
    if (!model) throw new Error(`HTTP ${response.status}`);
    if (html !== previousHtml) patchNode(main, model);
    previousHtml = html;
    connection.hidden = true;
  } catch {
    connection.textContent = "The server is not responding, so this page may be out of date. Retrying…";
    connection.hidden = false;
  }
}

async function pollServer() {
  while (main.dataset.refreshMs) {
    await new Promise((resolve) => setTimeout(resolve, Number(main.dataset.refreshMs)));
    if (!document.hidden) await refreshPage();
  }
}

// Keeps empty fields out of a filter's URL.
document.addEventListener("formdata", ({ target, formData }) => {
  if (target.role !== "search") return;
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

pollServer();
