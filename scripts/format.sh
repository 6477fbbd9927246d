need clang-format-19:clang-format-19 git:git
git ls-files -z --cached --others --exclude-standard '*.[chi]pp' | xargs -0 clang-format-19 -i
