# The manual and the packages. The Makefile includes this file.
.PHONY: docs docs-pictures test-wheel

docs: | $(BIN)/pip
	$(BIN)/pip install --quiet --group docs
	$(BIN)/mkdocs build --strict

docs-pictures: $(VENV)/installed
	$(BIN)/python tools/draw_guide.py docs/pictures

# Builds the sdist and then, from that, the wheel that a user gets by setting nothing.
# ARCHITECTURES=75 is quicker.
test-wheel: | $(BIN)/pip
	$(BIN)/pip install --quiet --group wheel
	rm -rf dist
	env -u JAXPAD_CUDA JAXPAD_CUDA_ARCHITECTURES="$(ARCHITECTURES)" $(BIN)/python -m build
	$(BIN)/python tools/check_wheel.py dist/*.whl
