// The page as a whole: its theme.
"use strict";
{
  const root = document.documentElement;
  root.classList.add("scripted");

  document.querySelector("[data-theme]").addEventListener("click", () => {
    const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.style.colorScheme = (root.style.colorScheme || preferred) === "dark" ? "light" : "dark";
  });
}
