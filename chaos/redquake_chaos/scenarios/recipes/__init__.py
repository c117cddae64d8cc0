"""The designs under test, as people write them. Each lock mends the flaw of the one before:

lock_setnx_expire      two commands to take it
lock_plain_delete      one command to take it, but anyone can release it
lock_get_then_delete   only its owner releases it, but in two commands
lock_token             one step to take it, and one to release it
lock_reentrant         it nests, and a watchdog keeps it for as long as the work takes
lock_wait              a replica has it before the client counts on it
redlock                a majority of separate servers have it

And the data that clients share:

locked_counter         a read and a write, under a lock
registers              one value, read from the primary or from a replica
list_append            several reads and writes, with MULTI/EXEC or without
transfers              money moved under WATCH or without, and what EXEC does not undo

Queues, and things of which there are only so many:

pubsub                 a message goes to whoever is listening
queue_list             it waits for a consumer, but is gone once it is handed out
queue_ack              it is kept until it is acknowledged
queue_stream           the same, and the server keeps the books
queue_priority         the most urgent first, in two commands or in one
queue_random_shards    one queue on many servers
sales                  a look at the stock and a sale, in two commands or in one script
limiters               a funnel worked by the client or by a script, and CL.THROTTLE

Messages for later:

delay_zset             a sorted set by due time: look and then remove, or claim
delay_dead_letter      one queue, whose head must expire first
delay_levels           a queue for each delay
delay_wheel            timers in memory, rebuilt from a stream
delay_scheduler        jobs that recur, and two things to do when a delivery fails
orders                 a payment races the message that closes its order
"""
