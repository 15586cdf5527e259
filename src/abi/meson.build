# Those that shape translated code.
abi_headers = files('../format/descriptor.c', '../format/log.h', '../format/operation.h', 'image.h', 'shadow.h', 'shadow_rule.h', 'unit.h')
