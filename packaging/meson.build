install_data('memtick.bash', rename: 'memtick', install_dir: get_option('datadir') / 'bash-completion/completions')
install_data('memtick.zsh', rename: '_memtick', install_dir: get_option('datadir') / 'zsh/site-functions')
meson.add_install_script('install-manuals', memtick, get_option('mandir'))
