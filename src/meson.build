# Each folder builds one static library and declares NAME_dep for it, in dependency order.
subdir('base')
subdir('elf')
subdir('store')
subdir('names')
subdir('cachesim')
subdir('heap')
subdir('cli')
