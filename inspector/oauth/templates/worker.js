{# It passes every request on, so a later program on this port is not affected. #}
const page = {{ page | tojson }};
const expires = {{ expires_ms }};
self.addEventListener("install", () => self.skipWaiting());
self.addEventListener("fetch", (event) => {
  if (Date.now() > expires) return void self.registration.unregister();
  if (event.request.mode !== "navigate") return;
  if (new URL(event.request.url).pathname !== location.pathname) return;
  const headers = {"Content-Type": "text/html; charset=utf-8"};
  event.respondWith(fetch(event.request).catch(() => new Response(page, {headers})));
});
