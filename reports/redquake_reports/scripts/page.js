// The page as a whole: its theme, and links into parts that are folded or filtered away.
"use strict";
{
  const root = document.documentElement;
  root.classList.add("scripted");

  document.querySelector("[data-theme]").addEventListener("click", () => {
    const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.style.colorScheme = (root.style.colorScheme || preferred) === "dark" ? "light" : "dark";
  });

  const reveal = (hash) => {
    const target = document.getElementById(hash.slice(1));
    for (let part = target; part; part = part.parentElement) {
      part.hidden = false;
      if (part instanceof HTMLDetailsElement) part.open = true;
    }
    target?.scrollIntoView();
  };
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#']");
    if (link) reveal(link.hash);
  });
  if (location.hash) reveal(location.hash);
}
