// Preloaded into the conformance suite. Left alone, its mocks listen on every interface, and it fetches a remote URL.
const net = require("node:net");

const listen = net.Server.prototype._listen2;
net.Server.prototype._listen2 = function (address, port, addressType, ...rest) {
  const isPipe = addressType === -1;
  return isPipe ? listen.call(this, address, port, addressType, ...rest) : listen.call(this, "127.0.0.1", port, 4, ...rest);
};

const fetchAnywhere = globalThis.fetch;
globalThis.fetch = (input, options) => {
  const { hostname } = new URL(input.url ?? input);
  return ["localhost", "127.0.0.1"].includes(hostname)
    ? fetchAnywhere(input, options)
    : Promise.reject(new TypeError(`${hostname} is not on loopback`));
};
