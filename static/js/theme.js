// This is not a module, so that it runs before the first paint.
document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
