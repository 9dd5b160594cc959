name: pytest-maremark
description: Judge a pull request, a push or a merge queue's entry against its parent. Install your project and pytest-maremark first.
branding:
  icon: check-circle
  color: green

inputs:
  arguments:
    description: More arguments for pytest, quoted as in a shell. Nothing in them is expanded.
    default: ""
  prefix:
    description: The words before `pytest`, such as `uv run --with PACKAGE`, split at spaces. Without them, the action uses the environment on PATH, `.venv` or Poetry's.
    default: ""
  against:
    description: The branch or commit to judge against.
    default: auto
  tickets:
    description: The folder of signed tickets.
    default: maremark-tickets
  artifact:
    description: The name under which the records and reports are uploaded. In a matrix, the default gets the job's name and number.
    default: maremark
  token:
    description: Fetches the history where the checkout kept no credentials. The tests never see it.
    default: ${{ github.token }}
  working-directory:
    description: Where pytest runs.
    default: "."

outputs:
  decision:
    description: accept, reject, spec_review, propose_freeze or incomplete.
    value: ${{ steps.report.outputs.decision }}

runs:
  using: composite
  steps:
    - name: Fetch the history
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        MAREMARK_TOKEN: ${{ inputs.token }}
        GIT_TERMINAL_PROMPT: "0"
      run: bash "$GITHUB_ACTION_PATH/action/steps.sh" fetch

    - name: Judge the patch
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        MAREMARK_ARGUMENTS: ${{ inputs.arguments }}
        MAREMARK_AGAINST: ${{ inputs.against }}
        MAREMARK_TICKETS: ${{ inputs.tickets }}
        MAREMARK_PREFIX: ${{ inputs.prefix }}
        MAREMARK_ARTIFACT: ${{ inputs.artifact }}
      run: bash "$GITHUB_ACTION_PATH/action/steps.sh" judge

    - name: Write the page
      id: report
      if: ${{ !cancelled() }}
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        MAREMARK_TICKETS: ${{ inputs.tickets }}
        MAREMARK_PREFIX: ${{ inputs.prefix }}
        MAREMARK_ARTIFACT: ${{ inputs.artifact }}
      run: bash "$GITHUB_ACTION_PATH/action/steps.sh" report

    - name: Upload the records
      if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v7
      with:
        # A second upload under one name is refused.
        name: ${{ inputs.artifact == 'maremark' && strategy.job-total > 1 && format('maremark-{0}-{1}', github.job, strategy.job-index) || inputs.artifact }}
        path: ${{ runner.temp }}/${{ inputs.artifact }}
        if-no-files-found: ignore
