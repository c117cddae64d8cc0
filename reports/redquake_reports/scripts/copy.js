// A button with data-copy="NAME" copies the text with data-text="NAME" beside it.
{
  const toast = document.querySelector(".toast");
  let fading;

  const say = (words) => {
    toast.textContent = words;
    clearTimeout(fading);
    fading = setTimeout(() => (toast.textContent = ""), 3000);
  };

  document.addEventListener("click", async (event) => {
    const button = event.target.closest("[data-copy]");
    if (!button) return;
    const source = button.parentElement.querySelector(`[data-text="${button.dataset.copy}"]`);
    try {
      await navigator.clipboard.writeText(source.textContent);
      say("Copied");
    } catch {
      // A page served over plain HTTP has no clipboard.
      source.closest("details").open = true;
      getSelection().selectAllChildren(source);
      say("Selected: press Ctrl+C to copy");
    }
  });
}
