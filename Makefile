# Each is a version or an interpreter's path. uv downloads a version that it does not find.
PYTHON ?= $(shell cat .python-version)
SLICER_PYTHON ?= 3.12
BIN := .venv/bin
UV := build/uv/bin/uv
CREATE_ENVIRONMENT := $(UV) venv --quiet --seed --allow-existing
INSTALL = $(UV) pip install --quiet --compile-bytecode --python $(@D)
SLICER_TESTS := Testing/slicer_module Testing/inference/test_crf_peer.py
# These run in both environments, since Slicer's has older libraries.
MINIMUM_VERSION_TESTS := Testing/io/test_dicom.py Testing/models/test_onnx_backend.py \
	$(addprefix Testing/export/test_,dicom_seg.py dicom_rtstruct.py dicom_sr.py dicom_attributes.py document.py)

.PHONY: demo test test-library test-slicer lint

demo: .venv/installed
	$(BIN)/gliomaseg demo

test: test-library test-slicer

test-library: .venv/installed
	$(BIN)/pytest $(addprefix --ignore=,$(SLICER_TESTS))

test-slicer: .venv-slicer/installed
	.venv-slicer/bin/pytest $(SLICER_TESTS) $(MINIMUM_VERSION_TESTS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

$(UV):
	python3 -m venv build/uv
	build/uv/bin/pip install --quiet uv==0.14.1

.venv/installed: pyproject.toml requirements-dev.txt | $(UV)
	$(CREATE_ENVIRONMENT) --python $(PYTHON) $(@D)
	$(INSTALL) --requirement requirements-dev.txt --editable '.[cluster]'
	touch $@

.venv-slicer/installed: requirements-slicer.txt $(wildcard Resources/requirements*.txt) | $(UV)
	$(CREATE_ENVIRONMENT) --python $(SLICER_PYTHON) $(@D)
	$(INSTALL) --resolution lowest-direct --requirement requirements-slicer.txt --requirement Resources/requirements.txt
	$(INSTALL) --no-deps --requirement Resources/requirements-weights.txt
	touch $@
