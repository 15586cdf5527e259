# Those that shape translated code.
abi_headers = files('../format/log.h', 'context.h', 'image.h', 'shadow.h', 'unit.h')
