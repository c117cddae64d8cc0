"""The commands of access control."""

LINES = """
    ACL CAT [category]
    ACL DELUSER user...
    ACL DRYRUN user ('get' key|'del' key...|'publish' channel 'a'|'ping')
    ACL GENPASS ['1'|'5'|'128'|'4096'|'4097'|'0']
    ACL GETUSER user
    ACL HELP
    ACL LIST
    ACL LOG ['0'|'1'|'3'|RESET]
    ACL SETUSER user [acl_rule...] acl_rule...
    ACL USERS
    ACL WHOAMI
"""
