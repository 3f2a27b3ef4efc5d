// Fetches the page again each second, and swaps in the parts that have changed.
async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(10_000) });
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  document.title = fresh.title;
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (part.isEqualNode(next)) continue;
    const focused = part.querySelector("a:focus")?.href;
    part.replaceChildren(...next.childNodes);
    [...part.querySelectorAll("a")].find((a) => a.href === focused)?.focus({ preventScroll: true });
  }
}

const lost = document.getElementById("lost");
for (;;) {
  await new Promise((resume) => setTimeout(resume, 1000));
  if (!document.hidden) lost.hidden = await refresh().then(() => true, () => false);
}
