need clang-format-22:clang-format-22 git:git
git ls-files -z --cached --others --exclude-standard '*.[chi]pp' | xargs -0 clang-format-22 -i
