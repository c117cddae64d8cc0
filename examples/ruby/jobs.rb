# A Sidekiq job. `sidekiq -r` loads this file as a worker, and `ruby` runs it as the producer.
require "json"
require "sidekiq" # which reads REDIS_URL

def say(fields)
  puts "redquake #{JSON.generate(fields)}\n"
end

class Job
  include Sidekiq::Worker

  def perform(number)
    sleep 0.5
    say(record: "done", value: number)
  end
end

if $PROGRAM_NAME == __FILE__
  $stdin.each_line do |line|
    Job.perform_async(JSON.parse(line)["value"])
    say(ok: true)
  rescue Redis::BaseError => e
    say(error: e.message)
  end
end
