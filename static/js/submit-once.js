// Ignores the second click of a double click on a form's button.
const REPEAT_MILLISECONDS = 2000;
const sentAt = new WeakMap();

addEventListener("submit", (event) => {
  if (event.defaultPrevented || event.target.method !== "post") return;
  if (event.timeStamp - sentAt.get(event.target) < REPEAT_MILLISECONDS) event.preventDefault();
  else sentAt.set(event.target, event.timeStamp);
});
