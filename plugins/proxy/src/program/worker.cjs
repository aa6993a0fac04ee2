// Runs a Node script once for each line of input, in this process. Its own modules are loaded anew each
// time, and those in node_modules only once.
//
// A line is JSON with the `arguments` that follow `node`, the `variables`, the `input`, the `folder` to start
// in and a `token`. After the script's output comes a line with the token and the exit status.
"use strict";

(() => {
  const fs = require("node:fs");
  const Module = require("node:module");
  const { tmpdir } = require("node:os");
  const path = require("node:path");
  const { Readable } = require("node:stream");

  // An ES module is cached by its address, so each run gives the script's own another one.
  const HOOKS = `
    let run = 0;
    export async function resolve(specifier, context, next) {
      const found = await next(specifier, context);
      if (!context.parentURL) run += 1;
      const isOwn = found.url.startsWith("file:") && !found.url.includes("/node_modules/");
      return isOwn ? { ...found, url: found.url.split("?")[0] + "?run=" + run } : found;
    }
    export async function load(url, context, next) {
      const loaded = await next(url, context);
      if (loaded.format !== "module" || !url.includes("?run=")) return loaded;
      const source = String(Buffer.from(loaded.source)).replace(/^#!.*/, "");
      return { ...loaded, source: "import.meta.url = " + JSON.stringify(url.split("?")[0]) + ";" + source };
    }`;
  Module.register(`data:text/javascript,${encodeURIComponent(HOOKS)}`);

  const jobs = fs.openSync("/dev/stdin", "r");
  const home = process.cwd();
  const variables = { ...process.env };
  let token;

  /** No other job is sent until this one has ended, so a read never takes too much. */
  function readJob() {
    const pieces = [];
    while (pieces.at(-1)?.at(-1) !== 10) {
      const piece = Buffer.alloc(1 << 16);
      const length = fs.readSync(jobs, piece);
      if (length === 0) process.exit(0);
      pieces.push(piece.subarray(0, length));
    }
    return JSON.parse(Buffer.concat(pieces));
  }

  function giveInput(text) {
    const folder = fs.mkdtempSync(path.join(tmpdir(), "inoculate-"));
    fs.writeFileSync(path.join(folder, "input"), text);
    fs.closeSync(0);
    // It gets the lowest free descriptor, which is 0.
    fs.openSync(path.join(folder, "input"), "r");
    fs.rmSync(folder, { recursive: true });
    const value = Object.assign(Readable.from([Buffer.from(text)], { objectMode: false }), { fd: 0 });
    Object.defineProperty(process, "stdin", { value, configurable: true });
  }

  function run(job) {
    token = job.token;
    Object.keys(process.env).forEach((name) => delete process.env[name]);
    Object.assign(process.env, variables, job.variables);
    process.chdir(job.folder ?? home);
    giveInput(`${job.input}\n`);
    const own = Object.keys(require.cache).filter((file) => !file.split(path.sep).includes("node_modules"));
    own.forEach((file) => delete require.cache[file]);
    const [script, ...rest] = job.arguments;
    process.argv = [process.execPath, path.resolve(script), ...rest];
    Module.runMain();
  }

  // The script has ended once nothing is left to wait for.
  process.on("beforeExit", (status) => {
    if (token) fs.writeSync(1, `\n${token} ${status}\n`);
    process.exitCode = 0;
    setImmediate(run, readJob());
  });
})();
