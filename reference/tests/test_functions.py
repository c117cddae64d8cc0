from testkit.versions import versions, versions_but

HEAD = "#!lua name=lib\\n"
CALLS = "function(keys, words) return redis.call(unpack(words)) end"
LIBRARY = (
    f"\"{HEAD}local calls = 0 redis.register_function('run', {CALLS}) "
    "redis.register_function('count', function() calls = calls + 1 return calls end) "
    f"redis.register_function{{function_name='look', callback={CALLS}, flags={{'No-Writes'}}}}\""
)


def one(library, function):
    return (
        f"\"#!lua name={library}\\nredis.register_function{{function_name='{function}', "
        "description='d', callback=function(keys, words) return {keys, words} end}\""
    )


@versions("7.0")
def test_loading_and_calling(transcript):
    transcript(f"""
        FCALL run 0               -> -ERR Function not found
        FUNCTION LOAD {LIBRARY}   -> "lib"
        FUNCTION LOAD {LIBRARY}   -> -ERR Library 'lib' already exists
        FCALL RUN 0 SET k v       -> +OK
        FCALL_RO look 0 GET k     -> "v"
        FCALL_RO run 0 GET k      -> -ERR Can not execute a script with write flag ...
        FCALL look 0 DEL k        -> -ERR Write commands are not allowed ... on @user_function:2.
        FCALL run x               -> -ERR Bad number of keys provided
        FCALL count 0             -> 1
        FCALL count 0             -> 2
        FUNCTION LOAD {one("other", "Run")} -> -ERR Function Run already exists
        FUNCTION LOAD REPLACE {one("lib", "echo")} -> "lib"
        FCALL count 0             -> -ERR Function not found
        FUNCTION LOAD REPLACE "{HEAD}(" -> -ERR Error compiling function: user_function:2: ...
        FLUSHALL
        FCALL echo 1 k a          -> [["k"] ["a"]]
        FUNCTION LIST LIBRARYNAME L?b -> [["library_name" "lib" "engine" "LUA" "functions" \
[["name" "echo" "description" "d" "flags" []]]]]
        FUNCTION STATS            -> ["running_script" nil "engines" ["LUA" ["libraries_count" 1 \
"functions_count" 1]]]
        FUNCTION DELETE LIB       -> -ERR Library not found
        FUNCTION DELETE lib       -> +OK
        FUNCTION LIST             -> []
    """)


def test_a_library_that_cannot_load(transcript):
    failed = "-ERR Error registering functions: ERR"
    transcript(f"""
        FUNCTION LOAD "return 1"  -> -ERR Missing library metadata
        FUNCTION LOAD "#!lua"     -> -ERR Invalid library metadata
        FUNCTION LOAD "#!lua\\n"  -> -ERR Library name was not given
        FUNCTION LOAD "#!js name=a\\n" -> -ERR Engine 'js' not found
        FUNCTION LOAD "#!lua name=a-b\\n" -> -ERR Library names can only contain ...
        FUNCTION LOAD "{HEAD}"    -> -ERR No functions registered
        FUNCTION LOAD "{HEAD}redis.call('PING')" -> {failed} user_function:2: ... variable 'call'
        FUNCTION LOAD "{HEAD}math.random()" -> {failed} user_function:2: ... variable 'math'
        FUNCTION LOAD "{HEAD}a = 1" -> {failed} user_function:2: Attempt to modify a readonly table
        FUNCTION LOAD "{HEAD}redis.register_function('a', 1)" -> {failed} second argument ...
        FUNCTION LOAD "{HEAD}redis.register_function{{flags={{'x'}}}}" -> {failed} unknown flag ...
        FUNCTION LOAD "{HEAD}while true do end" -> {failed}... FUNCTION LOAD timeout
        FUNCTION LOAD "{HEAD}local r = redis r.register_function('late', function() \
r.register_function('a', 1) end)"
        FCALL late 0              -> -ERR redis.register_function can only be called on ...
    """)


def test_dump_and_restore(either_port, connect):
    peer = connect(either_port)
    peer.call(f"FUNCTION LOAD {one('a', 'f')}")
    payload = peer.ask(b"FUNCTION", b"DUMP")

    def restore(*policy):
        return peer.ask(b"FUNCTION", b"RESTORE", payload, *policy)

    assert restore().message == "ERR Library a already exists"
    assert restore(b"REPLACE") == b"OK"
    peer.call("FUNCTION FLUSH")
    peer.call(f"FUNCTION LOAD {one('b', 'f')}")
    assert restore(b"REPLACE").message == "ERR Function f already exists"
    assert restore(b"FLUSH") == b"OK"
    assert [library[1] for library in peer.ask(b"FUNCTION", b"LIST")] == [b"a"]


@versions("redis 7.4, valkey 8.0")
def test_the_clock_of_a_script(transcript):
    transcript('EVAL "local t = os.clock() while os.clock() == t do end return 1" 0 -> 1')


@versions_but("redis 7.4, valkey 8.0")
def test_older_scripts_have_no_clock(transcript):
    transcript("EVAL \"return os\" 0 -> -ERR ... nonexistent global variable 'os' ...")


@versions("valkey 8.0")
def test_what_valkey_adds(transcript):
    sha = "e0e1f9fabfc9d4800c877a703b823ac0578ff8db"
    transcript(f"""
        SCRIPT SHOW {sha}         -> -NOSCRIPT No matching script.
        SCRIPT LOAD "return 1"
        SCRIPT SHOW {sha.upper()} -> "return 1"
        EVAL "return {{server.SERVER_NAME, redis.REDIS_VERSION_NUM}}" 0 -> ["valkey" 459268]
        FUNCTION LOAD "{HEAD}server.register_function('f', function() return server.LOG_DEBUG end)"
        FCALL f 0                 -> 0
    """)
