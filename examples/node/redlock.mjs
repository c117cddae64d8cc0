// The redlock package, over every server that redquake starts.
import { createInterface } from "node:readline";
import Redis from "ioredis";
import Redlock from "redlock";

const LEASE_MS = 1000;
const servers = process.env.REDIS_URLS.split(",").map((url) => new Redis(url));
const redlock = new Redlock(servers, { retryCount: 0 });
let lock;

function refused(error) {
  if (error.name !== "LockError") throw error;
  return false;
}

const calls = {
  acquire: () => redlock.lock("job", LEASE_MS).then((got) => Boolean((lock = got)), refused),
  extend: () => lock.extend(LEASE_MS).then(() => true, refused),
  release: () => lock.unlock().then(() => true, refused),
};

for await (const line of createInterface({ input: process.stdin })) {
  const answer = await calls[JSON.parse(line).do]().then(
    (ok) => ({ ok }),
    (error) => ({ error: error.message }),
  );
  console.log("redquake", JSON.stringify(answer));
}
process.exit();
