// Runs the WebAssembly trace processor of Perfetto's UI, in the folder given, as the UI's worker would.
// Its requests come from standard input, and its replies go to standard output.
const fs = require("fs"), path = require("path"), vm = require("vm");

const read = name => fs.readFileSync(path.join(process.argv[2], name));
const requests = fs.readFileSync(0);
const port = { postMessage: reply => process.stdout.write(reply) };
const worker = {
    console: new console.Console(process.stderr), Uint8Array, TextDecoder, performance, setTimeout, crypto,
    location: { href: "" },
    importScripts() {},
    XMLHttpRequest: class {
        open(_, name) { this.response = read(name); }
        send() {}
    },
};
worker.self = worker;
vm.runInNewContext(read("engine_bundle.js").toString(), worker);
worker.onmessage({ data: port });
setTimeout(() => port.onmessage({ data: new Uint8Array(requests) }));
