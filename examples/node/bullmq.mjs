// BullMQ's producer, or with the argument "work" its worker.
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { Queue, Worker } from "bullmq";
import Redis from "ioredis";

const connection = new Redis(process.env.REDIS_URL, { maxRetriesPerRequest: null });
const say = (fields) => console.log("redquake", JSON.stringify(fields));

async function perform(job) {
  await sleep(200);
  say({ record: "done", value: job.data.number });
}

if (process.argv[2] === "work") {
  // Both times are 30 s by default. A job that stalls twice fails, unless maxStalledCount is raised.
  const options = { connection, lockDuration: 1000, stalledInterval: 1000, maxStalledCount: 100 };
  const worker = new Worker("jobs", perform, options).on("error", console.error);
  process.on("SIGTERM", () => worker.close().then(() => process.exit()));
} else {
  const queue = new Queue("jobs", { connection }).on("error", console.error);
  for await (const line of createInterface({ input: process.stdin })) {
    await queue.add("job", { number: JSON.parse(line).value }).then(
      () => say({ ok: true }),
      (error) => say({ error: error.message }),
    );
  }
  process.exit();
}
