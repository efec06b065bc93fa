install_subdir('hbltile', install_dir: package_folder, strip_directory: true, exclude_directories: '__pycache__')
import('python').find_installation(pure: false).install_sources('_hbltile_command.py')
